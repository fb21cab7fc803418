# Written by osr make-splits (7b9f39c1b70e). It will not replace this file once edited.
format: 1
name: digits
dataset: digits
source: The class lists of the five classic MNIST trials, on scikit-learn's digits. A demonstration, with no published
  results.
trials:
- known: ['2', '4', '5', '9', '8', '3']
  unknown: ['0', '1', '6', '7']
- known: ['3', '2', '6', '9', '4', '0']
  unknown: ['1', '5', '7', '8']
- known: ['5', '8', '3', '2', '4', '6']
  unknown: ['0', '1', '7', '9']
- known: ['3', '7', '8', '4', '0', '5']
  unknown: ['1', '2', '6', '9']
- known: ['6', '3', '4', '9', '8', '2']
  unknown: ['0', '1', '5', '7']
