write_and_show = print
