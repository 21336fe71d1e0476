from swarmlens.cli import main

main()
