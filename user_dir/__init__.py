"""What fairseq's --user-dir points at. The registering code has one name, so it runs only once."""

import nat_ctc.plugin  # noqa: F401
