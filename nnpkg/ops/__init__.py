"""The op library: kernel files written against the public interface alone."""
