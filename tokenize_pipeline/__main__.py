from tokenize_pipeline.cli.main import main

if __name__ == "__main__":
    try:
        main()
    finally:
        # An interrupt inside `exec`, as while a dataclass is made, marks itself unhandled even if it is caught, and
        # `python -m` then dies by SIGINT in place of exiting with its code. Another `exec` clears the mark.
        exec("")
