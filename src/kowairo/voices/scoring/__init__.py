"""From LLRs and cosines to a decision: fusion, calibration and the threshold."""
