from scratchforge.cli import main

main()
