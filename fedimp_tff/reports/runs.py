read_run = lambda f: 0
