from llmrl.cli.main import main

raise SystemExit(main())
