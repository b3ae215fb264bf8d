"""Self-contained HTML reports. Each job describes its result as a Section; page.py lays them out."""
