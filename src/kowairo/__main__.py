from kowairo.cli import main

main()
