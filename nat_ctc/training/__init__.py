"""What a training step adds to a model. Plain torch: nothing here knows fairseq."""

import os
import warnings

# Whole posteriors take fresh memory at each step, and in small pages its first touch is up to a third of the step.
# torch reads this when it first allocates.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
warnings.filterwarnings("ignore", "thp madvise")  # a kernel without huge pages is only slower

# In bf16, oneDNN and torch each keep a kernel with its buffers for every shape of batch, up to 1,024: over a gigabyte.
# Sixteen hold all that one step uses again.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16")
os.environ.setdefault("LRU_CACHE_CAPACITY", "16")
