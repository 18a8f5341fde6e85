description: A program that computes other values after an upgrade, and one that is slower
cases:
  - name: normalize-images
    case: script path=normalize.py
  - name: recommend-items
    case: script path=recommend.py
