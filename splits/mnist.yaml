# Written by osr make-splits (dab0a7d3fe1a). It will not replace this file once edited.
format: 1
name: mnist
dataset: mnist
source: The five fixed trials of Chen et al. (ARPL) and Vaze et al., github.com/sgvaze/osr_closed_set_all_you_need
  (MIT).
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
