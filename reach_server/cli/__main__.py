from reach_server.cli.main import main

main()
