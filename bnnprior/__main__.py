from bnnprior.cli import main

main()
