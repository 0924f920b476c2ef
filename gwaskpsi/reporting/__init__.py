"""From a finished run's tables to figures, publication tables and report.html."""
