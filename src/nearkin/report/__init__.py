"""Figures, and the HTML page that gathers them.

A report is data plus a template. `page` collects the verdict (`verdict`), the charts (`charts`) and the map of the rows
(`atlas`, on a `plane`, drawn by `mapping`), and fills in `template/`. The terminal shares its sentences (`wording`), so
this file imports nothing: `--help` has to stay quick.

Cell text stays text in three ways. The template escapes it, the page's script sets only `textContent`, and whatever
Plotly draws goes through `style.label`, since Plotly reads markup of its own.
"""
