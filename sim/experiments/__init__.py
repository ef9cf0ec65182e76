"""Published results, reproduced on the RTL: one package per paper."""
