"""IR to a Python file that needs only torch.

spellings (as `Code`) -> outline -> variables -> statements -> module, with the helpers that it uses
"""
