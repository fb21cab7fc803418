# Written by osr make-splits (925c1e6afb4b). It will not replace this file once edited.
format: 1
name: svhn
dataset: svhn
source: The five fixed trials of Chen et al. (ARPL) and Vaze et al., github.com/sgvaze/osr_closed_set_all_you_need
  (MIT). Trials 0 and 1 have the same classes.
trials:
- known: ['5', '3', '7', '2', '8', '6']
  unknown: ['0', '1', '4', '9']
- known: ['3', '8', '7', '6', '2', '5']
  unknown: ['0', '1', '4', '9']
- known: ['8', '9', '4', '7', '2', '1']
  unknown: ['0', '3', '5', '6']
- known: ['3', '8', '2', '5', '0', '6']
  unknown: ['1', '4', '7', '9']
- known: ['4', '9', '2', '7', '1', '0']
  unknown: ['3', '5', '6', '8']
