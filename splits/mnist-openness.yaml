# Written by osr make-splits (bf935b551d1c). It will not replace this file once edited.
format: 1
name: mnist-openness
dataset: mnist
source: The openness sweep of Jang and Kim (OVRN). The numbers of unknown classes and the five draws are ours.
trials:
- known: ['0', '1', '2', '3', '4', '5', '6', '7', '8', '9']
  unknown:
    u1:
      dataset: emnist-letters
      classes: [h]
    u2:
      dataset: emnist-letters
      classes: [h, i]
    u5:
      dataset: emnist-letters
      classes: [h, i, m, x, z]
    u10:
      dataset: emnist-letters
      classes: [g, h, i, j, k, m, v, w, x, z]
    u15:
      dataset: emnist-letters
      classes: [c, f, g, h, i, j, k, m, p, q, v, w, x, y, z]
    u20:
      dataset: emnist-letters
      classes: [a, b, c, d, f, g, h, i, j, k, m, p, q, t, u, v, w, x, y, z]
    u26:
      dataset: emnist-letters
      classes: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z]
- known: ['0', '1', '2', '3', '4', '5', '6', '7', '8', '9']
  unknown:
    u1:
      dataset: emnist-letters
      classes: [p]
    u2:
      dataset: emnist-letters
      classes: [i, p]
    u5:
      dataset: emnist-letters
      classes: [a, i, j, n, p]
    u10:
      dataset: emnist-letters
      classes: [a, d, e, h, i, j, n, p, u, x]
    u15:
      dataset: emnist-letters
      classes: [a, c, d, e, h, i, j, l, n, o, p, t, u, v, x]
    u20:
      dataset: emnist-letters
      classes: [a, c, d, e, h, i, j, l, n, o, p, q, r, t, u, v, w, x, y, z]
    u26:
      dataset: emnist-letters
      classes: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z]
- known: ['0', '1', '2', '3', '4', '5', '6', '7', '8', '9']
  unknown:
    u1:
      dataset: emnist-letters
      classes: [c]
    u2:
      dataset: emnist-letters
      classes: [c, s]
    u5:
      dataset: emnist-letters
      classes: [c, g, j, s, u]
    u10:
      dataset: emnist-letters
      classes: [a, c, e, g, j, l, s, u, x, y]
    u15:
      dataset: emnist-letters
      classes: [a, c, e, g, h, j, l, m, o, s, t, u, w, x, y]
    u20:
      dataset: emnist-letters
      classes: [a, b, c, e, f, g, h, j, k, l, m, o, p, q, s, t, u, w, x, y]
    u26:
      dataset: emnist-letters
      classes: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z]
- known: ['0', '1', '2', '3', '4', '5', '6', '7', '8', '9']
  unknown:
    u1:
      dataset: emnist-letters
      classes: [c]
    u2:
      dataset: emnist-letters
      classes: [c, v]
    u5:
      dataset: emnist-letters
      classes: [c, l, m, r, v]
    u10:
      dataset: emnist-letters
      classes: [a, c, g, k, l, m, r, s, u, v]
    u15:
      dataset: emnist-letters
      classes: [a, c, e, f, g, j, k, l, m, r, s, u, v, w, x]
    u20:
      dataset: emnist-letters
      classes: [a, b, c, d, e, f, g, j, k, l, m, o, q, r, s, u, v, w, x, z]
    u26:
      dataset: emnist-letters
      classes: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z]
- known: ['0', '1', '2', '3', '4', '5', '6', '7', '8', '9']
  unknown:
    u1:
      dataset: emnist-letters
      classes: [t]
    u2:
      dataset: emnist-letters
      classes: [t, z]
    u5:
      dataset: emnist-letters
      classes: [c, t, v, w, z]
    u10:
      dataset: emnist-letters
      classes: [c, e, f, n, q, t, v, w, y, z]
    u15:
      dataset: emnist-letters
      classes: [a, c, e, f, h, j, k, m, n, q, t, v, w, y, z]
    u20:
      dataset: emnist-letters
      classes: [a, c, d, e, f, h, j, k, m, n, o, q, r, s, t, v, w, x, y, z]
    u26:
      dataset: emnist-letters
      classes: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z]
