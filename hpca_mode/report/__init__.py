"""The statistics, verdicts, tables and plots that describe finished runs.

This package reads run folders and nothing else, and never imports torch. A report is made in four steps:

1. `loading` reads the folders into sections (`section`). A section holds the results that can be compared with each
   other, one for each condition (`condition_result`).
2. `decisions` compares each rule with its controls, using the statistics of `gains`. `verdicts` puts the outcome into
   words, with the help of `sentences` and `advice`.
3. `tables` builds one DataFrame for each table, and `plots` draws the figures.
4. `write` saves them, with the HTML page that `page` renders.
"""
