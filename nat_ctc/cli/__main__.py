from nat_ctc.cli.main import main

main()
