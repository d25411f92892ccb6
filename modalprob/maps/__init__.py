"""Dependence in every cell of an array, reduced over some of its dimensions."""
