"""`kf_fusion check`: what is wrong with a bag's sensors, and the settings that mend it."""
