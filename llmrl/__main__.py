from llmrl.app.cli import main

raise SystemExit(main())
