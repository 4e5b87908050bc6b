from fenlei.cli import main

main(prog_name="fenlei")
