"""What cards and machines are doing, now and over the last month. Nothing here touches the Fleet."""
