"""The code that runs inside a stack, with only the standard library and torch. It measures, and the lab judges.

The lab is the rest of layerlab. It sends this source to the stack's interpreter, so imports here are relative.
"""
