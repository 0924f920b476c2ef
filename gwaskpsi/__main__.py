from gwaskpsi.cli import main

main()
