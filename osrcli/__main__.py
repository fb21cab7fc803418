from osrcli.cli import main

main()
