# The shop's commands, importers and stand-in model come from the library's built-in shop.
EXTENDS = "frugal.shop"
