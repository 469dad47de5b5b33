from tercel.cli import main

main()
