"""What every app shares: refusals, transactions, encryption, paging and display helpers."""
