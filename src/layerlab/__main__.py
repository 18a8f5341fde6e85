from layerlab.cli import main

main()
