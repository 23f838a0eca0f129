workspace(name = "fedimp")
