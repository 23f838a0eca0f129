about_run = lambda f: []
