description: Only their names are needed
python: python3
stacks: [{name: gone}, {name: cudnn-9.14}, {name: cudnn-9.19}]
