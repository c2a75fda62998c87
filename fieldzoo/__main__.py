from fieldzoo.cli.main import main

main()
