"""Where states lie: what locates, joins, measures, smooths and draws the bins of an arena."""
