"""From a failing layer to blame, version ranges, a minimal case, workarounds and a bundle."""
