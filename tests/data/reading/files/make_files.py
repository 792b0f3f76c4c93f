"""Write the spreadsheets beside this script. Needs xlwt and odfpy."""

import runpy
from pathlib import Path

import pandas as pd
import xlwt

here = Path(__file__).parent
clean = runpy.run_path(str(here.parent / "test_read_table.py"))["CLEAN"]
rows = [["Earnings by site", "", "", ""], [""] * 4, list(clean), *clean.to_numpy().tolist()]

pd.DataFrame(rows).to_excel(here / "clean.ods", header=False, index=False)
book = xlwt.Workbook()
sheet = book.add_sheet("Data")
for i, row in enumerate(rows):
    for j, value in enumerate(row):
        sheet.write(i, j, value)
book.save(here / "clean.xls")
