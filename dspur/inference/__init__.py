"""The tests, their null distributions, the limit laws and the result types."""
