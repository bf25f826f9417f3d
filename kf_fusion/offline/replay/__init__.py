"""`kf_fusion replay`, and the files and the summary that it writes."""
