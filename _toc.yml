format: jb-book
root: book/index
parts:
  - caption: I. The derivation
    numbered: 1
    chapters:
      - file: book/attention
      - file: book/variance
      - file: book/saturation
      - file: book/jacobian
      - file: book/scaling
      - file: book/temperature
      - file: book/multi-head
  - caption: II. Testing the argument
    numbered: 1
    chapters:
      - file: book/assumptions
      - file: book/context-length
      - file: book/gradients
      - file: book/training
      - file: book/transformer
      - file: book/real-models
  - caption: III. In practice
    numbered: 1
    chapters:
      - file: book/floating-point
      - file: book/choosing-a-scale
      - file: book/your-model
  - caption: In short
    chapters:
      - file: book/conclusion
  - caption: IV. Learn and teach
    numbered: 1
    chapters:
      - file: book/workshop
      - file: book/problems
      - file: book/problem-solutions
      - file: book/teaching
  - caption: Reference
    chapters:
      - file: book/questions
      - file: book/notation
      - file: book/figures
      - file: book/api
      - file: book/watcher
      - file: book/references
