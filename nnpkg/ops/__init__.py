"""The op library: a folder for each family, written against the public interface alone.

Every `.py` and `.cc` file is a kernel file, unless its name or its folder's starts with `_`.
"""
