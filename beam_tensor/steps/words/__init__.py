"""Texts, chats and lists of ids as runs of words, for the steps that compare or measure them."""
