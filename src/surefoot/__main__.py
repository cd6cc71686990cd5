import os
import sys

# As with the `surefoot` script, no library is to import a file that a plan has written in the current folder.
if sys.path and sys.path[0] == os.getcwd():
    del sys.path[0]

from surefoot.cli import main

main()
