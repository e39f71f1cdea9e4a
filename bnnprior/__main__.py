from bnnprior.cli.app import main

main()
