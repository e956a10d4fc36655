"""From raw parallel text to a fairseq data folder. Installed as `nat_ctc_data_prep`."""
