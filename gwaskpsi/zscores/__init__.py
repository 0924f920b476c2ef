"""What `--sumstats` and `--joint` share: scans whose tests start from z-scores, and not from one trait."""
