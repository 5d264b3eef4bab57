"""What the charts show. static/search/charts.js turns it into Plotly's figures."""
