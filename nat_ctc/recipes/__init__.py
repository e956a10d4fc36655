"""Resumable pipelines of nat-ctc and fairseq commands, from raw text to a scored model."""
