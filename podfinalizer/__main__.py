from podfinalizer.cli import main

main()
